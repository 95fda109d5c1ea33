"""STAND-IN for the binding that lynpy imports, which only the SDK's own Python has."""
