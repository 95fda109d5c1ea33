"""The teacher: a blend of kernel machines, trees, a linear model and nets, for students to copy."""

from spikeldl.train.teacher.selection import Teacher, foreign_teacher, select_teacher
from spikeldl.train.teacher.synthetic_rows import synthetic_rows

__all__ = ["Teacher", "foreign_teacher", "select_teacher", "synthetic_rows"]
