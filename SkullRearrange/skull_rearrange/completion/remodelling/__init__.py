"""Finding the bone that has changed since surgery, and so must not shape the estimate.

Months after a craniectomy the rim has thinned or heaped up, and new bone lies on the sunken dura.
The shape prior would carry the slope of such bone across the whole defect. It is found against the
span from the sound bone further out. Maps are on the oversampled chart.
"""
