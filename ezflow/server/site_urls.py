"""The root of a standalone installation: EzFlow, plus what a host project would bring."""

from django.contrib import admin
from django.contrib.auth.views import LogoutView, PasswordChangeView
from django.http import HttpResponse
from django.urls import include, path, reverse_lazy
from django.views.generic import RedirectView

from ezflow.accounts import password_reset, single_sign_on
from ezflow.accounts.login import LoginView
from waits.web.acts_once import acts_once

admin.site.site_header = admin.site.site_title = "EzFlow"
admin.site.site_url = None

change_password = PasswordChangeView.as_view(
    template_name="ezflow/console/password.html",
    success_url=reverse_lazy("ezflow-password-changed"),
)

handler400 = "ezflow.server.error_pages.bad_request"
handler403 = "ezflow.server.error_pages.forbidden"
handler404 = "ezflow.server.error_pages.not_found"
handler500 = "ezflow.server.error_pages.server_error"

urlpatterns = [
    path("", include("ezflow.urls")),
    path("", RedirectView.as_view(pattern_name="admin:index"), name="home"),
    path("login/", LoginView.as_view(), name="login"),
    path("login/sso/", single_sign_on.begin, name="ezflow-sso"),
    path("login/sso/callback/", single_sign_on.callback, name="ezflow-sso-callback"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("password/", acts_once(change_password), name="ezflow-password"),
    # A change replaces the session, and a double click loses the new one's cookie. So neither the
    # repeat nor the page that it leads to needs a login.
    path("password/changed/", password_reset.changed, name="ezflow-password-changed"),
    path("password/reset/", password_reset.forgotten, name="ezflow-password-forgotten"),
    path("password/mailed/", password_reset.mailed, name="ezflow-password-mailed"),
    path("password/reset/<token>/", password_reset.reset, name="ezflow-password-reset"),
    # Browsers ask for it unbidden, and would log a 404 on every page.
    path("favicon.ico", lambda request: HttpResponse(status=204)),
    path("admin/", admin.site.urls),
]
