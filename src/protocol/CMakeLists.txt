# Only headers: the layouts that memattach and its agents share.
add_library(ma_protocol INTERFACE)
target_link_libraries(ma_protocol INTERFACE ma_base)
publish_headers(ma_protocol INTERFACE protocol)
