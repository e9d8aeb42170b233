"""Where ttig runs: the hosts, the device mesh, the CPU and its allocator."""
