from django.urls import path, re_path

from waits.channels.email import mailbox_views, tracking_urls, views
from waits.links.view import LinkView
from waits.web.acts_once import acts_once
from waits.web.kept_forms import kept_form

use_link = acts_once(LinkView.as_view(), public=True, single_use=True)
unsubscribe = acts_once(views.UnsubscribeView.as_view(), public=True)

urlpatterns = [
    # Takes anything, so that a mangled link gets the same answer as a used one.
    re_path(r"^r/(?P<token>[\s\S]*)\Z", use_link, name="ezflow-link"),
    path(f"m/{tracking_urls.OPEN}/<ticket>", views.PixelView.as_view(), name="ezflow-pixel"),
    path(f"m/{tracking_urls.CLICK}/<ticket>", views.ClickView.as_view(), name="ezflow-click"),
    path(f"m/{tracking_urls.UNSUBSCRIBE}/<ticket>", unsubscribe, name="ezflow-unsubscribe"),
    path("unsent/<slug:id>/", kept_form, name="ezflow-kept-form"),
    path("mailbox/<int:id>/reply/", mailbox_views.reply, name="ezflow-mailbox-reply"),
    path("mailbox/", mailbox_views.list_messages, name="ezflow-mailbox"),
    path("mailbox/<int:id>/", acts_once(mailbox_views.show_message), name="ezflow-mailbox-message"),
    path("mailbox/<int:id>/html/", mailbox_views.show_html, name="ezflow-mailbox-html"),
]
