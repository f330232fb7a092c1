#!/bin/sh
# Claude Code tells of a rejected edit or an unknown skill only after each batch of calls. Any other batch ends here.
batch=$(grep -F '"tool_response":"<tool_use_error>') || exit 0
printf '%s' "$batch" | sh "${0%/*}/run.sh"
