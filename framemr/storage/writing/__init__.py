"""From the tables of tasks to finished parts in a staging place."""
