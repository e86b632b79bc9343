"""From a scan to the patient's bone, and the head's pose."""
