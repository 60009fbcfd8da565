"""What the fits and the benchmark share: devices, processes, batches, schedules and resuming."""
