"""From a red cell to a confirmed bug. Each step only dispatches more cells."""
