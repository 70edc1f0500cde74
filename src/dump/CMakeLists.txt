memattach_library(ma_report ma_ruby ma_tally)
