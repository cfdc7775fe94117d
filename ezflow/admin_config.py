from django.contrib.admin.apps import AdminConfig


class MemberAdminConfig(AdminConfig):
    default_site = "ezflow.admin_site.MemberSite"
