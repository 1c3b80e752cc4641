"""What trtexec writes: logs, layer files, profiles and calibration caches."""

from matrix.analysis.trtexec.files import read_profile
from matrix.analysis.trtexec.log import TrtexecRun, read_log

__all__ = ["TrtexecRun", "read_log", "read_profile"]
