"""Workflow files: BPMN, WfFormat and our own."""
