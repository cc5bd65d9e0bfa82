"""Private. What a process shares: engines, threads, its allowance, progress and warnings."""
