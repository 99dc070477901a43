"""From the services' QoS to a workflow's end-to-end QoS."""
