"""Brings a process's traffic to a session, and lets nothing past it."""

from respkit.adapters.intercepting import Interception, intercepting

__all__ = ["Interception", "intercepting"]
