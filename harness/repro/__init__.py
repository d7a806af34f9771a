"""Reproduce a reported bug: a trigger that must fail, beside a control that must pass."""
