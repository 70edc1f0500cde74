find_package(Threads REQUIRED)
memattach_library(ma_inject ma_native ma_ruby ma_agent ma_tally ma_trace ma_dump ma_heap
                  Threads::Threads)
