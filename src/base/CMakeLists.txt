memattach_library(m)
