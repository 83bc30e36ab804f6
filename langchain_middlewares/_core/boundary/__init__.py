"""The boundary: guards over every model call and tool call beneath a run."""
