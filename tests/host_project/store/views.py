from django.contrib.auth.decorators import login_not_required
from django.http import JsonResponse
from django.views.decorators.csrf import csrf_exempt

import ezflow
from store.models import Order


@login_not_required
@csrf_exempt
def place_order(request):
    order = Order.objects.create(total=request.POST["total"])
    ezflow.start("order", {"id": order.id, "total": order.total}, session=f"order-{order.id}")
    return JsonResponse({"id": order.id})


@login_not_required
def show_order(request, id):
    return JsonResponse({"shipped": Order.objects.get(id=id).shipped})
