"""Tables and pages made from a plan and its results."""
