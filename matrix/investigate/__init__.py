"""From a red cell to a confirmed bug: locate, reduce, bisect and bundle. Each only dispatches more cells."""
