"""The HTTP calls for subscriptions and their deliveries."""

from typing import Literal, NotRequired

from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from ezflow.notifications import deliveries, subscriptions
from ezflow.notifications.subscribers import Subscriber
from ezflow.notifications.subscriptions import Channel, NewSubscription
from workflows import models
from workflows.api.base import ApiView
from workflows.api.openapi import Operation
from workflows.api.pagination import Page, PageQuery, page_of
from workflows.api.routes import route
from workflows.definition.values import format_time


class SubscribedChannel(TypedDict):
    connection: str
    channel: str


class Subscription(TypedDict):
    name: str
    events: list[str]
    workflows: list[str]
    url: str | None
    email: str | None
    slack: SubscribedChannel | None
    secret: NotRequired[str]


class DeliveryError(TypedDict):
    code: str
    message: str | None


class NotificationDelivery(TypedDict):
    id: str
    notificationId: str
    type: str
    jobId: str
    count: int
    status: str
    attempts: int
    sendAt: str
    error: DeliveryError | None


class DeliveryQuery(PageQuery):
    status: Literal["pending", "delivered", "failed"] | None = None


def describe_subscription(row: models.Subscription, secret: str | None = None) -> Subscription:
    slack = SubscribedChannel(connection=row.connection, channel=row.target)
    shown = Subscription(
        name=row.name,
        events=row.events.split(),
        workflows=row.workflows,
        url=row.target if row.channel == Channel.URL else None,
        email=row.target if row.channel == Channel.EMAIL else None,
        slack=slack if row.channel == Channel.SLACK else None,
    )
    if secret:
        shown["secret"] = secret
    return shown


def _describe_delivery(row: models.Delivery) -> NotificationDelivery:
    error = DeliveryError(code=row.error_code, message=row.error_message)
    return NotificationDelivery(
        id=str(row.id),
        notificationId=row.payload["id"],
        type=row.type,
        jobId=str(row.job_id),
        count=row.count,
        status=row.status,
        attempts=row.attempts,
        sendAt=format_time(row.send_at),
        error=error if row.error_code else None,
    )


class SubscriptionsView(ApiView):
    @Operation(
        "listSubscriptions", "List subscriptions", {200: Page[Subscription]}, query=PageQuery
    )
    def get(self, request: Request) -> Response:
        rows, query = self.own(models.Subscription), self.query(PageQuery)
        return Response(page_of(request, query, rows, ["name"], describe_subscription))


class SubscriptionView(ApiView):
    @Operation("getSubscription", "Show a subscription", {200: Subscription})
    def get(self, request: Request, name: str) -> Response:
        row = subscriptions.get_subscription(self.workspace, self.mode, name)
        return Response(describe_subscription(row))

    @Operation(
        "saveSubscription",
        "Subscribe to notifications",
        {200: Subscription, 201: Subscription},
        body=NewSubscription,
        sample={"events": ["job.failed"], "email": "ops@example.com"},
    )
    def put(self, request: Request, name: str) -> Response:
        """It belongs to the key's mode. Only the first answer for a `url` has its `secret`."""
        body = self.body(NewSubscription)
        row, created, secret = subscriptions.put_subscription(self.workspace, self.mode, name, body)
        return Response(describe_subscription(row, secret), 201 if created else 200)

    @Operation("deleteSubscription", "Delete a subscription", {204: None})
    def delete(self, request: Request, name: str) -> Response:
        """Its pending deliveries are not made."""
        subscriptions.delete_subscription(self.workspace, self.mode, name)
        return Response(status=204)


def _subscriber(view: ApiView, name: str) -> Subscriber:
    return Subscriber.of(subscriptions.get_subscription(view.workspace, view.mode, name))


class DeliveriesView(ApiView):
    @Operation(
        "listDeliveries",
        "List a subscription's deliveries, newest first",
        {200: Page[NotificationDelivery]},
        query=DeliveryQuery,
    )
    def get(self, request: Request, name: str) -> Response:
        query = self.query(DeliveryQuery)
        rows = deliveries.deliveries_to(_subscriber(self, name), query.status)
        return Response(page_of(request, query, rows, ["-send_at", "-id"], _describe_delivery))


class ResendView(ApiView):
    @Operation("resendDelivery", "Send a delivery again", {200: NotificationDelivery})
    def post(self, request: Request, name: str, id: str) -> Response:
        """The notification keeps its id."""
        self.no_body()
        subscriber = _subscriber(self, name)
        deliveries.send_again(subscriber, deliveries.get_delivery(subscriber, id))
        return Response(_describe_delivery(deliveries.get_delivery(subscriber, id)))


urlpatterns = [
    route("subscriptions", SubscriptionsView, "api-subscriptions"),
    route("subscriptions/{name}", SubscriptionView, "api-subscription"),
    route("subscriptions/{name}/deliveries", DeliveriesView, "api-deliveries"),
    route("subscriptions/{name}/deliveries/{id}/resend", ResendView, "api-delivery-resend"),
]
