"""What every part of the service stands on: settings, the database, storage, the queue and processes."""
