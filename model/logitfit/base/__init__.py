"""What every layer uses: limits, memory, threads, progress and the wording of messages."""
