"""From the rows of a text to one vector, for models that embed or score and do not generate."""
