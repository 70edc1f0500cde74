# frozen_string_literal: true

require "net/http"
require_relative "target"

# fixtures/shop under the system's Puma, on a free port of 127.0.0.1.
class Shop < Child
  attr_reader :port

  # With no workers, one process serves.
  def initialize(workers: 0, env: {})
    settings = { "PORT" => "0", "WEB_CONCURRENCY" => workers.to_s, **env }
    super(*command(workers), chdir: folder, env: settings)
    @port = await(%r{Listening on http://127\.0\.0\.1:(\d+)})[1].to_i
    await(/(Worker \d+ .*booted.*){#{workers}}/m)
    @random = Random.new(1)
    visit(1)
  end

  def workers = File.read("/proc/#{pid}/task/#{pid}/children").split.map(&:to_i)

  # Makes requests, each on a new connection so that all workers get some. Raises if one fails.
  def visit(count)
    count.times do
      page = next_page
      response = Net::HTTP.start("127.0.0.1", port, nil, max_retries: 0) do |http|
        http.get(page)
      end
      raise Failure, "#{page} answered #{response.code}: #{errors}" unless response.code == "200"
    end
  end

  # Makes requests while the block runs, `pause` seconds apart, and gives their number.
  def under_load(pause: 0)
    made = 0
    done = false
    visitor = Thread.new { (made += visit(1)) && sleep(pause) until done }
    begin
      yield
    ensure
      done = true
      visitor.join
    end
    made
  end

  private

  def folder = "#{FIXTURES}/shop"

  def command(_workers)
    [SYSTEM_RUBY, "-e", "$stdout.reopen($stderr); load '/usr/bin/puma'", "--", "-C", "puma.rb"]
  end

  def next_page
    page = @random.rand(10).zero? ? "/cart" : "/products/#{@random.rand(500)}"
    "#{page}?sid=#{@random.rand(1 << 40)}"
  end
end
