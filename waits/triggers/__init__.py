"""Triggers, from the moment that one fires to its Job.

1. A pending `Firing` is stored in the commit that uses up its cause: for a planned instant by
   `workflows.catalog.schedules`, and by `events` for an event that has been offered to the waits.
2. `starts` drains the firings. One commit starts the Job and marks its firing, or records the skip.
3. `records` reads them for the API, the command line and the console.
"""
