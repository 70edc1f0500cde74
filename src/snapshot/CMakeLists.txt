memattach_library(ma_probes ma_session ma_agent ma_inject ma_malloc ma_ruby ma_tally ma_model)
