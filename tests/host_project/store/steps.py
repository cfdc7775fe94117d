import ezflow
from store.models import Order


@ezflow.step
def ship(ctx, order):
    Order.objects.filter(id=order).update(shipped=True)
    return {"total": Order.objects.get(id=order).total}
