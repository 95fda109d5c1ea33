"""The teacher: a blend of kernel machines, trees and nets that labels rows for the student."""

from spikeldl.train.teacher.blend import Teacher
from spikeldl.train.teacher.groups import Groups
from spikeldl.train.teacher.selection import TeacherSelection, select_teacher
from spikeldl.train.teacher.synthetic_rows import synthetic_rows

__all__ = ["Groups", "Teacher", "TeacherSelection", "select_teacher", "synthetic_rows"]
