from django.urls import path, re_path

from waits.channels.email import tickets, views
from waits.channels.email.mailbox import reply
from waits.links.view import LinkView
from waits.mail import mailbox

urlpatterns = [
    # Takes anything, so that a mangled link gets the same answer as a used one.
    re_path(r"^r/(?P<token>[\s\S]*)\Z", LinkView.as_view(), name="ezflow-link"),
    path(f"m/{tickets.OPEN}/<ticket>", views.PixelView.as_view(), name="ezflow-pixel"),
    path(f"m/{tickets.CLICK}/<ticket>", views.ClickView.as_view(), name="ezflow-click"),
    path(
        f"m/{tickets.UNSUBSCRIBE}/<ticket>",
        views.UnsubscribeView.as_view(),
        name="ezflow-unsubscribe",
    ),
    path("mailbox/<int:id>/reply/", reply, name="ezflow-mailbox-reply"),
    path("mailbox/", mailbox.list_messages, name="ezflow-mailbox"),
    path("mailbox/<int:id>/", mailbox.show_message, name="ezflow-mailbox-message"),
    path("mailbox/<int:id>/html/", mailbox.show_html, name="ezflow-mailbox-html"),
]
