"""Alembic runs this on the connection that `logitd.platform.database.migrate` has locked."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
