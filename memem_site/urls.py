from django.urls import path
from django.views.generic import RedirectView

from memem_site import access
from memem_site.admin import site
from memem_site.api import api

urlpatterns = [
    path("api/v1/", api.urls),
    path("admin/enter/<str:key>/", access.enter),
    path("admin/", site.urls),
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("favicon.ico", RedirectView.as_view(url="/static/memem/icon.svg")),
]
