"""From source to IR. No later stage sees a tree."""
