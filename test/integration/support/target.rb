# frozen_string_literal: true

require "io/wait"
require "json"
require_relative "child"
require_relative "rubies"

FIXTURES = File.expand_path("../../../fixtures", __dir__)

# A Ruby process that has loaded a fixture, and calls its methods on request.
class Target < Child
  # The fixture's path, as sites have it, and the objects that the last call allocated.
  attr_reader :file, :allocated

  # `flags` go to Ruby, and `through` is a command that starts it, such as unshare.
  def initialize(fixture, ruby: SYSTEM_RUBY, flags: [], through: [], **options)
    @file = File.expand_path(fixture, FIXTURES)
    requests, @requests = IO.pipe
    @answers, answers = IO.pipe
    super(*through, ruby, *flags, "#{FIXTURES}/target.rb", file,
          in: requests, out: answers, **options)
    [requests, answers].each(&:close)
    @pid = innermost(pid) unless answer == pid
  end

  def call(name, *arguments)
    request(name, *arguments)
    answer
  end

  def evaluate(code) = call(:evaluate, code)
  def gc = call(:full_gc)

  # The two halves of `call`, for doing something meanwhile.
  def request(name, *arguments) = @requests.puts(JSON.generate([name, *arguments]))

  def answer
    raise Failure, "the target hangs: #{errors}" unless @answers.wait_readable(LIMIT)

    line = @answers.gets or raise Failure, "the target died, #{wait}: #{errors[0, 4000]}"
    result, @allocated = JSON.parse(line).values_at("result", "allocated")
    result
  end

  # Lets it exit by itself, and gives its status.
  def quit
    @requests.close
    wait
  end

  def close
    super
    [@requests, @answers].each(&:close)
  end

  private

  def innermost(pid)
    child = File.read("/proc/#{pid}/task/#{pid}/children").split.first
    child ? innermost(child.to_i) : pid
  end
end
