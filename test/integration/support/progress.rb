# frozen_string_literal: true

# On a busy machine, any step may be slow enough to write one of these.
PROGRESS_LINE = /^memattach: .*\.\.\. .*\(\d[\w. ]+\)\n/
