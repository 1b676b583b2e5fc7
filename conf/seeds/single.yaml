# One member, from exactly the starts in the model file.
count: 1
spread: 1
