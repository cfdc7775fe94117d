from django.db import connection


def queries(work):
    """The statements that `work` runs with their parameters, less those that frame transactions."""
    ran = []

    def note(execute, sql, parameters, many, context):
        if not sql.startswith(("BEGIN", "SAVEPOINT", "RELEASE")):
            ran.append((sql, parameters))
        return execute(sql, parameters, many, context)

    with connection.execute_wrapper(note):
        work()
    return ran
