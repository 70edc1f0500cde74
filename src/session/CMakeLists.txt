find_package(Threads REQUIRED)
memattach_library(ma_inject ma_malloc ma_ruby ma_agent ma_tally ma_model
                  Threads::Threads)
file(GLOB_RECURSE probes CONFIGURE_DEPENDS ../probes/*.c)
target_sources(ma_session PRIVATE ${probes})
publish_headers(ma_session PUBLIC probes)
