# For starts that may be far off.
count: 40
spread: 1000
