"""Keeping the results of finished tasks, so that a job can resume after a crash."""

from framemr.engine.checkpoint.folder import Checkpoint
from framemr.engine.checkpoint.saved import Saved

__all__ = ["Checkpoint", "Saved"]
