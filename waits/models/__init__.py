from waits.models.pool import CommWaitPool

__all__ = ["CommWaitPool"]
