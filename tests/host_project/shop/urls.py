from django.contrib import admin
from django.urls import include, path
from store import views

urlpatterns = [
    path("backoffice/", admin.site.urls),
    path("flows/", include("ezflow.urls")),
    path("orders/", views.place_order),
    path("orders/<int:id>/", views.show_order),
]
