"""Code that a user names as `file.py:name`. All but pickling.py needs only the standard library."""

from mcm.user_code.reference import UserCode, is_reference

__all__ = ["UserCode", "is_reference"]
