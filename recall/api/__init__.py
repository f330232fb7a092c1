"""The routes of the JSON API that give and take notes and conversations."""
