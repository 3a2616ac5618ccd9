"""What every other part uses: errors, limits, memory, threads, progress and settings."""
