"""The teacher: a blend of kernel machines, trees and nets that labels rows for the student."""

from spikeldl.train.teacher.blend import Teacher
from spikeldl.train.teacher.groups import Groups
from spikeldl.train.teacher.rows import invent_rows
from spikeldl.train.teacher.search import TeacherSearch, search_teacher

__all__ = ["Groups", "Teacher", "TeacherSearch", "invent_rows", "search_teacher"]
