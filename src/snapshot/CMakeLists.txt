memattach_library(ma_probes ma_session ma_agent ma_malloc ma_report ma_model)
