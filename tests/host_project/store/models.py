from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models


class Person(AbstractBaseUser):
    """No username, no groups and no superusers."""

    mail = models.EmailField(unique=True)
    is_staff = models.BooleanField(default=False)

    USERNAME_FIELD = EMAIL_FIELD = "mail"

    objects = BaseUserManager()

    def has_perm(self, perm, obj=None):
        return False

    def has_module_perms(self, app_label):
        return False


class Order(models.Model):
    total = models.DecimalField(max_digits=8, decimal_places=2)
    shipped = models.BooleanField(default=False)
