"""From a sweep to judged cells: plan, prepare, schedule, cache and retry."""
