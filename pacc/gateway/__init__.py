"""pacc as the code mode of another agent: three functions, over sessions that a journal keeps."""
